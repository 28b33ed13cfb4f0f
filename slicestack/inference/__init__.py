"""The model folder, prediction and explanations. On a CPU, none of it imports torch."""
