"""`completion`: the script that makes a shell complete commands and options."""

import click
from click import shell_completion

from olm_gc.cli.options import examples
from olm_gc.model.errors import Exit

_SHELLS = {
    "bash": shell_completion.BashComplete,
    "zsh": shell_completion.ZshComplete,
    "fish": shell_completion.FishComplete,
}


@click.command(
    "completion",
    epilog=examples(
        "source <(olm-gc completion bash)    in ~/.bashrc",
        "source <(olm-gc completion zsh)     in ~/.zshrc, after compinit",
        "olm-gc completion fish > ~/.config/fish/completions/olm-gc.fish",
    ),
)
@click.argument("shell", type=click.Choice(list(_SHELLS)), metavar="SHELL")
@click.pass_context
def command(context: click.Context, shell: str) -> Exit:
    """Print the completion script for bash, zsh or fish."""
    click.echo(_SHELLS[shell](context.find_root().command, {}, "olm-gc", "_OLM_GC_COMPLETE").source())
    return Exit.COMPLETE
