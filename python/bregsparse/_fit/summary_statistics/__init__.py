"""Fine-mapping from z-scores and LD, by the same search and posterior as any other fit."""
