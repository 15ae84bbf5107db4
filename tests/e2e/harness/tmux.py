"""A terminal, in a tmux server of the test's own."""

import shlex

from .host import shell, tool, wait_for


class Tmux:
    def __init__(self, folder, cleanup, *command, width=80, height=24, **environment):
        """The command's status is printed when it ends."""
        self.prefix = [tool("tmux"), "-u", "-f", "/dev/null", "-S", folder / "tmux"]
        variables = [f"{name}={value}" for name, value in ({"LC_ALL": "C.UTF-8"} | environment).items()]
        line = shlex.join(["env", *variables, *map(str, command)])
        self.tell("new-session", "-d", "-x", width, "-y", height, "sh", "-c", f'{line}; echo "status $?"; read line')
        cleanup.callback(self.tell, "kill-server")

    def tell(self, *words):
        return shell(*self.prefix, *words)

    def screen(self, *flags):
        return self.tell("capture-pane", "-p", *flags)

    def wait_for_text(self, *texts):
        """Returns the lines, once they have all the texts."""
        try:
            return wait_for(lambda: all(map((now := self.screen()).__contains__, texts)) and now).splitlines()
        except AssertionError:
            raise AssertionError(f"{texts} are not in\n{self.screen()}") from None

    def press(self, *keys):
        self.tell("send-keys", *keys)

    def resize(self, width, height):
        self.tell("resize-window", "-x", width, "-y", height)
