"""The command that finishes an install."""

import typer

app = typer.Typer()


@app.command("compile")
def compile_ahead() -> None:
    """Compile for this machine now, so that no later command or worker has to."""
    import compileall
    from importlib.util import find_spec
    from pathlib import Path

    from mmsign.formats.errors import InputError
    from mmsign.operators.kernel_cache import folders, writable_folder
    from mmsign.operators.radar.warm_up import warm_up_front_end

    if not (folder := writable_folder()):
        places = " or ".join(map(str, folders()))
        raise InputError("wrong_folder", f"kernels cannot be written to {places}; set NUMBA_CACHE_DIR to a folder")
    if find_spec("ray"):
        from mmsign.pipelines.runtime.cluster import PACKAGES
        from mmsign.serving.service.warm_up import warm_up

        for package in (*PACKAGES, "cli"):  # pip leaves this undone in an editable install.
            compileall.compile_dir(Path(__file__).parents[1] / package, quiet=2)
        warm_up()
    else:  # A capture PC.
        warm_up_front_end()
    print(f"compiled for this machine, into {folder}")
