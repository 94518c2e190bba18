"""Hogwild itself: workers that update one shared model without locks. It knows no algorithm or task.

Read it in this order:

    protocols    what an algorithm gives the engine
    worker       the loop: pull the weights, collect, learn, push the gradient
    store        the shared weights and optimizer state
    replica      a worker's private copy, with its pull and push
    optimizers   the step itself; `config` has its settings, and `soap` SOAP's bases
    team         the parent's side: which workers may compute now
    devices      `--device`
"""
