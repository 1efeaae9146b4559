"""Where a run writes, and the checks that keep it from replacing anything unasked."""

from pathlib import Path

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.files import is_writable


def run_folder(output: Path) -> Path:
    return output.with_name(f"{output.name.removesuffix('.safetensors')}.run")


def checkpoints(output: Path) -> list[Path]:
    return list(run_folder(output).glob("*.checkpoint.safetensors"))


def check_output(output: Path, resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise UserError("Give --resume or --overwrite, not both.")
    if output.is_dir():
        raise UserError(f"--output names the model's file, but {output} is a folder.")
    if not is_writable(output.parent):
        raise UserError(f"Cannot write into {output.parent}.")
    unfinished = bool(checkpoints(output))
    if unfinished and not (resume or overwrite):
        raise UserError(
            f"{run_folder(output)} holds an unfinished run: add --resume or --overwrite."
        )
    if output.exists() and not overwrite and not unfinished:
        raise UserError(f"{output} exists, and its run is finished. --overwrite replaces it.")
    if resume and not unfinished:
        notice("There is no checkpoint to resume, so this run starts from the beginning.")


def discard_checkpoints(output: Path) -> None:
    for file in *checkpoints(output), *run_folder(output).glob("*.trunk.safetensors"):
        file.unlink(missing_ok=True)  # under torchrun, another process may have come first
