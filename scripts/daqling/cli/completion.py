"""Typer finds the completions. Its own scripts call `daq` from the PATH, where a checkout's is not; these do not."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from daqling.cli.terminal import COMPLETION_VARIABLE, refuse


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


_SCRIPTS = {
    Shell.BASH: r"""
_daq_complete() {
    local IFS=$'\n'
    mapfile -t COMPREPLY < <(env COMP_WORDS="${COMP_WORDS[*]}" COMP_CWORD="$COMP_CWORD" \
        VARIABLE=complete_bash "${1/#\~/$HOME}" 2>/dev/null | grep .)
    [[ ${COMPREPLY[0]-} != *[.=] ]] || compopt -o nospace 2>/dev/null
    return 0
}
complete -o default -F _daq_complete daq
""",
    Shell.ZSH: r"""
_daq_complete() {
    eval "$(env _TYPER_COMPLETE_ARGS="${words[1,$CURRENT]}" VARIABLE=complete_zsh ${~words[1]} 2>/dev/null)"
}
compdef _daq_complete daq
""",
    Shell.FISH: r"""
function _daq_complete
    env VARIABLE=complete_fish _TYPER_COMPLETE_FISH_ACTION=$argv[1] _TYPER_COMPLETE_ARGS=(commandline -cp) \
        (commandline -opc)[1] 2>/dev/null
end
complete --command daq --no-files --condition "_daq_complete is-args" --arguments "(_daq_complete get-args)"
""",
}


def completion(shell: Annotated[Shell | None, typer.Argument(help="Default: your login shell.")] = None) -> None:
    """Print the script that has a shell complete commands, options, systems and modules.

    Put this into ~/.bashrc or ~/.zshrc: eval "$(daq completion)"
    """
    name = shell or Path(os.environ.get("SHELL", "")).name
    if name not in _SCRIPTS:
        refuse(f"Name the shell: {', '.join(Shell)}.")
    print(_SCRIPTS[Shell(name)].strip().replace("VARIABLE", COMPLETION_VARIABLE))
