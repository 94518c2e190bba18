"""Networks without autograd: compiled forward and backward passes over a torch model's own weights.

`matmul`, `bfloat16` and `elementwise` hold the kernels, and `layers` joins them into layers. From those are
built `network` (the actor-critics, from `recurrent`, `feed_forward`, `stack`, `cnn` and `distributions`),
`autograd` (the off-policy MLPs and GRU cells) and EfficientZero's passes.
"""
