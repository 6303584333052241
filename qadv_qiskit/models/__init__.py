"""A model as a chain: preprocessing, encoding, circuit, readout and decision."""
