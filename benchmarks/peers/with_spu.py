"""Usage: with_spu.py WORK.npz PROTOCOL PARTIES. SPU's own simulator: threads, without TLS."""

import json
import sys
import time

import numpy as np
from oblivious import predict
from spu import libspu
from spu.utils import simulation

work = np.load(sys.argv[1])
kind = getattr(libspu.ProtocolKind, sys.argv[2])
simulator = simulation.Simulator.simple(int(sys.argv[3]), kind, libspu.FieldType.FM64)
started = time.process_time()
inputs = (work[name] for name in ("one_hot", "thresholds", "leaves", "rows"))
predictions = simulation.sim_jax(simulator, predict)(*inputs)
seconds = time.process_time() - started
print(json.dumps({"predictions": predictions.tolist(), "cpu_seconds": seconds}))
