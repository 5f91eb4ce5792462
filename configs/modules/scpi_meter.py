import socket
import struct

from daqling.module import Context, Planner, Progress, Source, SourceOutput, WallTime, command, setting


class ScpiMeter(Source):
    """Polls an instrument that speaks SCPI over TCP. Each reading is a fragment with one double."""

    class Settings:
        address: str = setting("The instrument's.", default="127.0.0.1")
        port: int = setting("The instrument's.", default=5025, at_least=1, at_most=65535)
        query: str = setting("What to ask.", default="MEAS:TEMP?")
        period: WallTime = setting("From one reading to the next.", default="1s", at_least=0.001)
        limit: float | None = setting("Above this, an alarm is raised.", default=None)

    class Resource:
        """The connection lasts from one run to the next."""

        def __init__(self, settings: "ScpiMeter.Settings") -> None:
            with socket.create_connection((settings.address, settings.port), timeout=2) as connection:
                self.line = connection.makefile("rw", encoding="ascii", newline="\n")

        def ask(self, query: str) -> str:
            print(query, file=self.line, flush=True)
            if not (answer := self.line.readline()):
                raise ConnectionError("the instrument has hung up")
            return answer.strip()

        def close(self) -> None:
            self.line.close()

    @classmethod
    def plan(cls, settings: Settings, planner: Planner) -> None:
        planner.set_output(max_size=8)

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.meter: ScpiMeter.Resource = context.resource

    def generate(self, output: SourceOutput) -> Progress:
        reading = float(self.meter.ask(self.settings.query))
        output.write(struct.pack("<d", reading))
        if self.settings.limit is not None and reading > self.settings.limit:
            self.context.raise_alarm("too high", f"{reading} is above {self.settings.limit}")
        else:
            self.context.clear_alarm("too high")
        return Progress.idle(self.settings.period)

    @command
    def ask(self, query: str = setting("Any query.", default="*IDN?")) -> str:
        """Asks the instrument, and gives its answer."""
        return self.meter.ask(query)
