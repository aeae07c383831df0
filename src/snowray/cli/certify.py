"""`snowray certify`: a proven bound on forks, and what it costs."""

from snowray.cli.options import DEFAULT_SHARED, NO, OK, Json, Shared, show


def certify(*, json: Json = False, shared: Shared = DEFAULT_SHARED) -> int:
    """Prove a bound on forks for your stakes, and forecast rounds to finality.

    Without --k, takes the least k that is forecast to finalize in 3 rounds with no dissent, and in 12 with
    half of max-faulty dissenting. Exits 1 if there is no certificate.
    """
    from snowray.design.certify.report import describe, describe_refusal
    from snowray.finality.certificate import NoCertificateError
    from snowray.inputs.validators import read_validators, stakes_of

    found = read_validators(shared.validators, shared.subnet)
    options = shared.rule_options(stakes_of(found))
    try:
        summary, fields = describe(options, found)
    except NoCertificateError as refusal:
        show(*describe_refusal(refusal, options, found), json=json)
        return NO
    show(summary, fields, json=json)
    return OK
