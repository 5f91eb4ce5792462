from daqling.module import Sink


class Total(Sink):
    """Adds up its records' headers."""

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.sums = [0, 0, 0]
        self.strangers = context.loss_counter("strangers", "batches came from elsewhere")

    def consume(self, batch):
        for index, column in enumerate((batch.sequence, batch.timestamp, batch.headers["size"])):
            self.sums[index] += int(column.sum())
        self.strangers += batch.input not in self.context.inputs

    def finish(self):
        context = self.context
        facts = (context.name, context.run, context.replica, context.replicas, context.restarts, context.clock_hz)
        context.report(f"{self.sums} {facts} {context.folder.name} {context.elapsed() > 0}", loss=False)
