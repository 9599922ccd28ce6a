"""What correlated OTs must satisfy."""


def mismatch(macs, keys, delta_planes):
    """Zero where each MAC is its key plus its choice times Delta."""
    return macs ^ keys ^ (macs[:, :1] & delta_planes)
