"""Speaking to chat models. Targets, judges and operators all do it through these."""
