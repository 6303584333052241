"""What is computed: a circuit, its observables and its encoding."""
