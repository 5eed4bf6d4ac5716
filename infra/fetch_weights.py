"""Put the default backbones, and any named as arguments, in the Hugging Face cache, where memscan finds them."""

import sys

from memscan.core.settings import Settings
from memscan.embedding.weights import find_weights
from memscan.training.settings import TrainSettings

for name in dict.fromkeys((Settings().backbone, TrainSettings().backbone, *sys.argv[1:])):
    print(name, find_weights(name).hash())
