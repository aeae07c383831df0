"""The production state machine under seeded faults. docs/fault-tests.md describes it."""
