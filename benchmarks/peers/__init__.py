"""Kerf beside its peers, Triton and torch.compile, and its time model beside a GPU. See docs/gpu.md."""
