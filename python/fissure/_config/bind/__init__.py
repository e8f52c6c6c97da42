"""From what a user gave to typed objects, for configs and `Search` alike."""
