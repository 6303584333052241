"""Input gradients, as users ask for them."""
