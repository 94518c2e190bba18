"""The spec for which a user's generator function is a shorthand."""

from hogwild.specs import AlgorithmSpec

GENERATOR_FUNCTION_SPEC = AlgorithmSpec(
    build_model="hogwild.algorithms.common.context:actor_critic",
    build="hogwild.algorithms.custom.algorithm:GeneratorAlgorithm",
    sections=(),
    needs=(),
)
