"""From what a user gave to typed objects, their own code included, for configs and `Search`."""
