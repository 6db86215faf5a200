"""CANN's operator framework: tensors, definitions, the two-phase executor and its workspace."""
