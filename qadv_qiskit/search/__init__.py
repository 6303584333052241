"""The search for adversarial examples, which attacks, certificates and training share."""
