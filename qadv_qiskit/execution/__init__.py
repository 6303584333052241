"""Running plans: transpiling, packing, pricing, seeding and journalling."""
