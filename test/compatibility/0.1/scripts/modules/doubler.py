from daqling.module import Processor


class Doubler(Processor):
    """Doubles the values of source 1, and passes the others on."""

    @classmethod
    def plan(cls, settings, planner):
        planner.match_by_time()
        planner.reserve_plot_points(2000)

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.doubled = context.counter("doubled")
        self.values = context.plot("values", points=2, low=0, high=60, x_label="value", y_label="readings")
        self.last = context.plot("last", points=2000)

    def process(self, batch, output):
        values = batch.payloads.view("<u2")
        self.values.fill(values[:, 0])
        output.forward(batch, batch.source != 1)
        for record, value in zip(batch, values, strict=True):
            if record.source == 1:
                output.write(record, 2 * value)
                self.doubled += 1
                self.last.set(1, value[0])

    def advance(self, watermark, output):
        output.watermark(watermark)

    def finish(self, output):
        self.context.raise_alarm("done", "it has finished")
        self.context.clear_alarm("done")
