"""SummaryWriter, on the tensorboard package's writer of event files."""

from __future__ import annotations

import os
import socket
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Self

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from . import summaries


def _close_all(files: dict[str, Any], owner: int) -> None:
    """A forked child has no writing threads, and would wait for them for ever."""
    while files and os.getpid() == owner:
        files.popitem()[1].close()


def _lacking(name: str) -> Callable[..., NoReturn]:
    def method(self: SummaryWriter, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises NotImplementedError."""
        raise NotImplementedError(f"ebbgrad lacks SummaryWriter.{name}")

    return method


class SummaryWriter:
    """Writes event files in `log_dir`, by default a new folder in runs/, from a thread of its own.

    `purge_step` makes TensorBoard hide what an earlier run logged there from that step on.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        run = f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        self.log_dir = log_dir or os.path.join("runs", run)
        self.purge_step, self.max_queue = purge_step, max_queue
        self.flush_secs, self.filename_suffix = flush_secs, filename_suffix
        self._files: dict[str, Any] = {}  # by folder
        # The queue's events would be lost if a script ended without a call of close.
        weakref.finalize(self, _close_all, self._files, os.getpid())
        self._file()
        if purge_step is not None:
            self._write(purge_step, None, file_version="brain.Event:2")
            self._write(purge_step, None, session_log=SessionLog(status=SessionLog.START))

    def _file(self, run: str = "") -> Any:
        if run not in self._files:
            folder = os.path.join(self.log_dir, run) if run else os.fspath(self.log_dir)
            self._files[run] = EventFileWriter(
                folder, self.max_queue, self.flush_secs, self.filename_suffix
            )
        return self._files[run]

    def _write(self, step: Any, walltime: float | None, run: str = "", **content: Any) -> None:
        when = time.time() if walltime is None else walltime
        step = None if step is None else int(step)
        self._file(run).add_event(Event(wall_time=when, step=step, **content))

    def get_logdir(self) -> str | os.PathLike[str]:
        """The folder of the event files."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Logs a point of a curve."""
        summary = summaries.scalar(tag, scalar_value, new_style, double_precision)
        self._write(global_step, walltime, summary=summary)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Logs a point of several curves in one chart. Each curve is a run, in its own folder."""
        when = time.time() if walltime is None else walltime
        for tag, value in tag_scalar_dict.items():
            run = f"{main_tag.replace('/', '_')}_{tag}"
            self._write(global_step, when, run, summary=summaries.scalar(main_tag, value))

    def add_text(
        self,
        tag: str,
        text_string: str,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Logs Markdown."""
        self._write(global_step, walltime, summary=summaries.text(tag, text_string))

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: int | None = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Logs a distribution. `bins` is "tensorflow", or whatever numpy.histogram takes."""
        self._write(global_step, walltime, summary=summaries.histogram(tag, values, bins, max_bins))

    def add_histogram_raw(
        self,
        tag: str,
        min: float,
        max: float,
        num: float,
        sum: float,
        sum_squares: float,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Logs a distribution that is already counted. Each bucket has its upper limit."""
        if len(bucket_limits) != len(bucket_counts):
            raise ValueError("bucket_limits and bucket_counts must have one length")
        totals = {"min": min, "max": max, "num": num, "sum": sum, "sum_squares": sum_squares}
        summary = summaries.raw_histogram(
            tag, bucket_limit=bucket_limits, bucket=bucket_counts, **totals
        )
        self._write(global_step, walltime, summary=summary)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Logs an image of uint8, or of numbers from 0 to 1. `dataformats` names its dimensions."""
        self._write(global_step, walltime, summary=summaries.image(tag, img_tensor, dataformats))

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Logs a batch of images as one, with eight in a row."""
        self._write(global_step, walltime, summary=summaries.image(tag, img_tensor, dataformats))

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: int | None = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """Logs a matplotlib figure, or a list of them, as an image."""
        figures = figure if isinstance(figure, list) else [figure]
        pixels = [summaries.figure_pixels(x, close) for x in figures]
        self.add_images(tag, pixels, global_step, walltime, "NHWC")

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        """Logs hyperparameters and their results as a run, which by default the time names."""
        parts = summaries.hparams(hparam_dict, list(metric_dict), hparam_domain_discrete or {})
        with SummaryWriter(os.path.join(self.log_dir, run_name or str(time.time()))) as run:
            for summary in parts:
                run._write(global_step, None, summary=summary)
            for tag, value in metric_dict.items():
                run.add_scalar(tag, value, global_step)

    add_audio = _lacking("add_audio")
    add_custom_scalars = _lacking("add_custom_scalars")
    add_custom_scalars_marginchart = _lacking("add_custom_scalars_marginchart")
    add_custom_scalars_multilinechart = _lacking("add_custom_scalars_multilinechart")
    add_embedding = _lacking("add_embedding")
    add_graph = _lacking("add_graph")
    add_image_with_boxes = _lacking("add_image_with_boxes")
    add_mesh = _lacking("add_mesh")
    add_onnx_graph = _lacking("add_onnx_graph")
    add_pr_curve = _lacking("add_pr_curve")
    add_pr_curve_raw = _lacking("add_pr_curve_raw")
    add_tensor = _lacking("add_tensor")
    add_video = _lacking("add_video")

    def flush(self) -> None:
        """Returns once everything logged is in the files."""
        for file in self._files.values():
            file.flush()

    def close(self) -> None:
        """Flushes and closes the files. To log more opens a new one."""
        _close_all(self._files, os.getpid())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
