"""Every setting of the server. Each is a flag of `choicerank serve` and a CHOICERANK_* variable."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from choicerank.service.scoring.release.store import DEFAULT_STORE


class Settings(Struct, frozen=True, kw_only=True):
    store: Annotated[str, Meta(description="A folder of releases, or s3://bucket/prefix.")] = str(
        DEFAULT_STORE
    )
    demo: Annotated[bool, Meta(description="Serve the packaged releases, not the store.")] = False
    default_task: Annotated[str | None, Meta(description="The task of POST /rank.")] = None
    runtime: Annotated[
        Literal["auto", "onnx", "torchscript"],
        Meta(description="H-Net's runtime; auto is TorchScript where torch is installed."),
    ] = "auto"

    host: Annotated[str, Meta(description="The address to listen on.")] = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535, description="The port to listen on.")] = 8000
    workers: Annotated[int, Meta(ge=1, description="Processes; one for each core.")] = 1
    api_key: Annotated[
        list[str], Meta(description="A key that callers must send. Repeat it for several.")
    ] = []
    cors_origin: Annotated[
        list[str], Meta(description="An origin whose pages may call. Repeat it for several.")
    ] = []
    page: Annotated[bool, Meta(description="Serve the playground at /.")] = True

    events: Annotated[
        str | None, Meta(description="Log rankings and feedback to this SQLite file or URL.")
    ] = None
    retention_days: Annotated[float, Meta(gt=0, description="How long events are kept.")] = 90
    secret: Annotated[
        str | None, Meta(description="Signs request ids and hashes user ids in the event log.")
    ] = None

    max_alternatives: Annotated[int, Meta(ge=1, description="The most in a request.")] = 2000
    max_body_bytes: Annotated[int, Meta(ge=1, description="The largest body.")] = 8 * 2**20
    max_wait: Annotated[
        float, Meta(gt=0, description="Shed a small request behind this many seconds of work.")
    ] = 0.1
    max_large_wait: Annotated[
        float, Meta(gt=0, description="Shed a large request behind this many seconds of work.")
    ] = 2.0
    threads: Annotated[int, Meta(ge=1, description="Large requests a worker runs at once.")] = 1
    client_timeout: Annotated[
        float, Meta(gt=0, description="Seconds for a client to send a request or read an answer.")
    ] = 5.0
    keep_alive: Annotated[int, Meta(ge=1, description="Seconds an idle connection is kept.")] = 75
    drain_delay: Annotated[
        int, Meta(ge=0, description="Seconds to go on taking requests after SIGTERM.")
    ] = 0
    drain_timeout: Annotated[
        int, Meta(ge=1, description="Seconds for open requests to finish at shutdown.")
    ] = 20

    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Meta(description="The least to log.")
    ] = "info"
    access_log: Annotated[bool, Meta(description="Log a line for every request.")] = False
