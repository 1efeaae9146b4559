"""The training loop, for every task."""

import math
import random
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from statistics import fmean

import torch
from torch import nn

from visiontool.core.console import notice, progress_bar
from visiontool.core.errors import UserError
from visiontool.core.models import Card
from visiontool.core.parallel import ordered_map
from visiontool.core.records import Finding
from visiontool.engines.torch_setup import training_dtype
from visiontool.nets.projected import ProjectedTrunk
from visiontool.tasks.head import Batches, Example, Head
from visiontool.tasks.scoring import Scores
from visiontool.tasks.task import Query
from visiontool.train import team
from visiontool.train.examples import Viewer, batches
from visiontool.train.features import FeatureSource, Loaded
from visiontool.train.journal import Journal, Progress
from visiontool.train.optimiser import optimisers, scratch_optimisers

WARM_UP = 0.03  # of the schedule; the rate then holds, and falls to nothing over the last
COOL_DOWN = 0.7
VALIDATIONS = 10  # a run, at most
FEATURE_SHARE = 0.5  # of a time budget: no more features are computed after it
STEP_SHARE = 0.4  # the steps get this much, however long the rest has taken


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    rate: float
    views: int  # epochs go round this many views of each subject
    seconds: float | None


@dataclass
class Trainer:
    card: Card
    head: Head
    trunk: ProjectedTrunk | None  # where it learns too
    source: FeatureSource
    viewer: Viewer
    schedule: Schedule
    device: torch.device
    sigmas: tuple[float, ...] | None

    def __post_init__(self) -> None:
        self.task, self.dtype = self.viewer.task, training_dtype(self.device)
        self.model = team.Learner(
            {"head": self.head} | ({"trunk": self.trunk} if self.trunk else {})
        )
        self.model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.learning = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.averaging = team.averaging(self.model)
        rate, scratch = self.schedule.rate, self.card.scratch
        self.steppers = optimisers(self.head, None if scratch else self.trunk, rate, self.dtype)
        if self.trunk and scratch:
            batch_size = self.schedule.batch_size
            self.steppers += scratch_optimisers(self.trunk, rate, batch_size, self.dtype)
        self.rates = [group["lr"] for group in self._groups()]

    def _groups(self) -> list[dict]:
        return [group for optimiser in self.steppers for group in optimiser.param_groups]

    def fit(self, journal: Journal, fingerprint: str) -> Progress:
        """Train to the end of the schedule, and leave the leader's model at its best epoch.

        From scratch that is the last: a few hundred images could favour another only by chance.
        """
        progress, best = journal.restore(fingerprint, self.model, self.steppers)
        progress.crop, progress.tuned_trunk = self.card.crop, self.card.tuned_trunk
        if len(set(team.gathered((fingerprint, progress.done)))) > 1:
            raise UserError("Every process must see the same data, options and --output folder.")
        viewed = lru_cache(1)(self.viewer.training)
        schedule, now = self.schedule, time.monotonic()
        started, budget = now - progress.seconds, schedule.seconds or math.inf
        validation = self.source.prepare(self.viewer.validation())
        # Scoring the finished model takes about as long again as that did.
        deadline = now + budget - (time.monotonic() - now)
        features_deadline = now + FEATURE_SHARE * budget
        examples: list[Example] = []
        while progress.done < 1:
            epoch = len(progress.epochs) + 1
            fresh = self.source.prepare(viewed((epoch - 1) % schedule.views), features_deadline)
            if not examples:
                deadline = max(deadline, time.monotonic() + STEP_SHARE * budget)
            examples = max(fresh, examples, key=len)  # out of time, the last views serve again
            row: dict = {"epoch": epoch, "losses": self._epoch(epoch, examples, progress, deadline)}
            progress.epochs.append(row)
            if not team.leads():
                continue
            summary = ", ".join(f"{name} {value:.3f}" for name, value in row["losses"].items())
            if progress.done >= 1 or epoch % math.ceil(schedule.epochs / VALIDATIONS) == 0:
                scores = self._validate(validation)
                row["validation"], figure = scores.figures, scores.figures[scores.headline]
                summary += f"; {scores.headline} {100 * figure:.1f}"
                if self.card.scratch:
                    progress.best_figure, progress.best_epoch = figure, epoch
                elif figure >= progress.best_figure:
                    progress.best_figure, progress.best_epoch = figure, epoch
                    best = {name: x.clone() for name, x in self.model.state_dict().items()}
            row["seconds"] = progress.seconds = round(time.monotonic() - started, 1)
            journal.save(progress, self.model, best, self.steppers)
            notice(f"Epoch {epoch}/{schedule.epochs}, {progress.seconds:.0f} s: {summary}")
        if best:
            self.model.load_state_dict(best)
        return progress

    def _epoch(
        self, epoch: int, examples: list[Example], progress: Progress, deadline: float
    ) -> dict[str, float]:
        """Returns each loss's mean."""
        # Seeding each epoch afresh makes a resumed run the same as an unbroken one.
        chance = random.Random(f"{self.viewer.seed}/{epoch}")
        torch.manual_seed(chance.getrandbits(32) + team.rank())
        planned = list(batches(examples, self.schedule.batch_size, chance))
        totals: dict[str, float] = defaultdict(float)
        half_step = 0.5 / (len(planned) * self.schedule.epochs)
        self.model.train(self.card.scratch)  # a pretrained trunk keeps its batch norms' statistics
        self.head.train()
        # A process that a small batch leaves without a share runs an example that does not count.
        shares = [team.share(batch) or batch[:1] for batch in planned]
        with progress_bar() as bar:
            line, before = bar.add_task(f"Epoch {epoch}", total=len(examples)), time.monotonic()
            for step, (own, loaded) in enumerate(self._loaded(shares, epoch), 1):
                batch = planned[step - 1]
                pace = min(
                    (progress.done + half_step) / WARM_UP, 1, (1 - progress.done) / COOL_DOWN
                )
                for name, value in self._step(batch, own, loaded, pace).items():
                    totals[name] += value
                shown = ", ".join(f"{name} {total / step:.2f}" for name, total in totals.items())
                bar.update(line, advance=len(batch), description=f"Epoch {epoch}: {shown}")
                # Where time is short, the schedule hurries so as to end with it.
                now = time.monotonic()
                spent = (now - before) / max(deadline - before, now - before)
                by_clock = 1 - (1 - progress.done) * (1 - spent)
                by_steps = (epoch - 1 + step / len(planned)) / self.schedule.epochs
                progress.done, before = max(by_steps, by_clock), now
                if self.schedule.seconds:
                    progress.done = team.agreed(progress.done)
                if progress.done >= 1:
                    break
        everyone = team.gathered(totals)
        return {name: round(fmean(own[name] for own in everyone) / step, 5) for name in [*totals]}

    def _step(
        self, batch: list[Example], own: list[Example], loaded: Loaded, pace: float
    ) -> dict[str, float]:
        """`own` is this process's share of the batch."""
        weight, criterion = team.size() * len(team.share(batch)) / len(batch), self.task.recipe.loss
        with self._autocast():
            features = partial(self.source.finish, own, loaded, self.dtype)
            losses = self.averaging(lambda: criterion(self.head, features(), own))
        losses = {name: weight * loss for name, loss in losses.items()}
        torch.stack(list(losses.values())).sum().backward()
        steepness = nn.utils.clip_grad_norm_(self.learning, 10)
        # A rare shape makes a small batch, whose noisy gradient must not take a whole step.
        pace *= (len(batch) / self.schedule.batch_size) ** 0.5
        for group, rate in zip(self._groups(), self.rates, strict=True):
            group["lr"] = rate * pace
        for optimiser in self.steppers:
            optimiser.step()
            optimiser.zero_grad()
        # Last, and all at once, as reading a number waits for the GPU.
        *values, steepness = torch.stack([*losses.values(), steepness]).tolist()
        if not math.isfinite(sum(values) + steepness):
            raise UserError(
                "The loss is no longer finite. The last checkpoint is whole; "
                "start again with a lower --rate and --overwrite."
            )
        return dict(zip(losses, values, strict=True))

    @torch.no_grad()
    def _validate(self, examples: list[Example]) -> Scores:
        self.model.eval()
        found: dict[int, list[Finding]] = defaultdict(list)
        with self._autocast():
            self.task.recipe.settle(self.head, self._in_order(examples))
            for features, batch in self._in_order(examples):
                outputs = {name: x.cpu().numpy() for name, x in self.head(features).items()}
                for i, example in enumerate(batch):
                    own = {name: x[i] for name, x in outputs.items()}
                    found[id(example.sample)] += self.task.read(own, self._query(example))
        val = self.viewer.data.val
        return self.task.metric(val, [found[id(sample)] for sample in val.samples], self.sigmas)

    def _in_order(self, examples: list[Example]) -> Batches:
        for batch, loaded in self._loaded(batches(examples, self.schedule.batch_size), 0):
            yield self.source.finish(batch, loaded, self.dtype), batch

    def _query(self, example: Example) -> Query:
        sample, shape, threshold = example.sample, example.shape, self.task.eval_threshold or 0.0
        label = min(shape.label, len(self.card.labels) - 1) if shape else 0
        subject = Finding("", label, 1.0, shape.box) if shape else None
        size, top = (sample.width, sample.height), self.task.default_top
        return Query(self.card, example.view, *size, threshold, top=top, subject=subject)

    def _loaded(
        self, planned: Iterable[list[Example]], epoch: int
    ) -> Iterator[tuple[list[Example], Loaded]]:
        workers = 4 if self.device.type == "cuda" else 1
        work = ordered_map(lambda batch: (batch, self.source.load(batch, epoch)), planned, workers)
        for batch, loaded in work:
            yield batch, {name: x.to(self.device, non_blocking=True) for name, x in loaded.items()}

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype != torch.float32)
