"""The production state machine under seeded faults. docs/rules/fault-tests.md describes it."""
