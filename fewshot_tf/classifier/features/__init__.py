"""From pictures to features: the backbones, the cache, and the vectors of the classes' names."""
