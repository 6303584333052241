"""Running PUBs: transpiling, jobs, the cap, the journal and the IBM Quantum account."""
