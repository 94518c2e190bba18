"""What several algorithms build their models from: features, actor-critics and action distributions."""
