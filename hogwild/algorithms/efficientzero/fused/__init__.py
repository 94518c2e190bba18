"""The passes of `--model mlp` without autograd."""
