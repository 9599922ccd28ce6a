"""Usage: with_mpyc.py WORK.npz. Starts three parties on loopback, without TLS."""

import json
import sys
import time

import numpy as np
from oblivious import predict

work = np.load(sys.argv[1])
# MPyC reads its options when it is imported, and passes them on to the parties that it starts.
if "-I" not in sys.argv:
    sys.argv += ["-M3", "--no-log"]

from mpyc.runtime import mpc  # noqa: E402

SCALE = 2**16


async def main() -> None:
    await mpc.start()
    started, number = time.process_time(), mpc.SecInt(28)
    scales = {"one_hot": 1, "thresholds": SCALE, "leaves": SCALE, "rows": SCALE}
    inputs = [
        mpc.input(
            number.array(np.rint(work[name] * scale).astype(int)), senders=int(name == "rows")
        )
        for name, scale in scales.items()
    ]
    predictions = await mpc.output(predict(*inputs))
    seconds = sum(await mpc.transfer(time.process_time() - started))
    await mpc.shutdown()
    print(json.dumps({"predictions": [p / SCALE for p in predictions], "cpu_seconds": seconds}))


mpc.run(main())
