"""Patches that make one party's process misbehave. Give one to `Command(patch=...)`."""

import os
import resource
import signal

from veilshap.jobs.tasks import batches
from veilshap.net import agreement
from veilshap.net.channel import Channel


def _mid_run(action):
    """Act on a channel in place of a frame that the engine sends."""
    share_model, send = batches.share_model, Channel.send

    def act_once(channel, data):
        Channel.send = send
        action(channel)

    def arm(*arguments):
        Channel.send = act_once
        return share_model(*arguments)

    batches.share_model = arm


def is_killed():
    _mid_run(lambda channel: os.kill(os.getpid(), signal.SIGKILL))


def stalls():
    _mid_run(lambda channel: os.kill(os.getpid(), signal.SIGSTOP))


def is_interrupted():
    _mid_run(lambda channel: signal.raise_signal(signal.SIGINT))


def sends_garbage():
    _mid_run(lambda channel: channel.stream.write(memoryview(b"garbage!" * 100)))


def sends_an_oversized_frame():
    _mid_run(lambda channel: channel.stream.write(memoryview((1 << 40).to_bytes(8, "little"))))


def has_a_record_altered_on_the_way():
    record = b"\x17\x03\x03\x00\x20" + bytes(32)
    _mid_run(lambda channel: channel.stream._wire.write(memoryview(record)))


def speaks_another_version():
    agreement.PROTOCOL_VERSION += 1


def ignores_the_row_limit():
    batches.ModelJob.check_row_count = lambda job, rows: None


def announces_other_features():
    from veilshap.jobs import loading

    own_model = loading.own_model

    def renamed(model, features):
        owned = own_model(model, features)
        owned.facts.layout.__dict__["features"] = ("salary", *features[1:])
        return owned

    loading.own_model = renamed


def ignores_expiry():
    from datetime import UTC, datetime

    from veilshap.jobs import loading

    loading.expiry = lambda certificate: datetime.max.replace(tzinfo=UTC)


def runs_out_of_disk():
    """Files may hold the start of a result, and the error message, but no more."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (250, 250))
