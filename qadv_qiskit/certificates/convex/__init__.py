"""Certificates for amplitude-encoded models under threats that have a box or bounds."""
