"""What a prune leaves in the set, unless the user names it. `Spared.check` has the rules."""

from collections.abc import Callable, Iterator, Sequence

from kapplyx.core.model import Ref
from kapplyx.core.outcome import Outcomes
from kapplyx.core.plan import Check, DeleteTarget
from kapplyx.core.text import abridged
from kapplyx.release.losses.claims import Claims
from kapplyx.release.run import Run
from kapplyx.rules import consent, kinds
from kapplyx.rules.fields import ignored
from kapplyx.rules.fields.kept import keys_of_others
from kapplyx.rules.formats import claim_secrets
from kapplyx.rules.ordering import order


class Spared:
    """Judges the members that have left the input, for one prune."""

    def __init__(
        self,
        run: Run,
        applied: Outcomes,
        unwanted: Sequence[DeleteTarget],
        kept: Sequence[DeleteTarget],
        stays_anyway: Callable[[DeleteTarget], object],
    ) -> None:
        """`kept` are the members outside the input that are not to be pruned."""
        self._plan = run.plan
        self._claims = Claims(run.cluster)
        self._rules: list[Check] = [lambda each: self._claims.why_holds_data(each.live), _why_an_only_copy]

        # Each further rule depends on what the earlier ones spare.
        staying = [*kept, *(each for each in unwanted if stays_anyway(each) or self.check(each))]
        self._users = dict(self._needs(applied, staying))
        self._rules += [lambda each: self._users.get(each.ref), run.session.siblings.why_needed]

        going = [each for each in unwanted if not (stays_anyway(each) or self.check(each))]
        self._going = {each.uid for each in going}
        self.links = [link for each in going if (link := claim_secrets.link_of(each.target, each.live))]
        """Those of the workloads that go. The record has to have them before the first delete."""
        known = claim_secrets.merged([*claim_secrets.listed_in(run.session.record), *self.links], run.links)
        self._left_links = [each for each in known if each not in run.links]
        self._rules.append(self._why_a_password)

    def check(self, member: DeleteTarget) -> str | None:
        """Why pruning it would be a loss, and how to consent to that."""
        if consent.is_given(self._plan, member.target):
            return None
        reason = next(filter(None, (rule(member) for rule in self._rules)), None)
        return reason and f"{reason}; to delete it, {consent.how_to_give(self._plan, member.target)}"

    def _needs(self, applied: Outcomes, staying: Sequence[DeleteTarget]) -> Iterator[tuple[Ref, str]]:
        """All that a workload of the input requires, and all that an object uses which stays as it is."""
        staying = list(staying)
        for step in (*self._plan.wanted, *self._plan.runnable_hooks):
            did = applied.get(step.ref)
            if did and did.before and did.change and did.change.is_unused:
                staying.append(DeleteTarget(did.target, did.before))
            elif kinds.pod_spec(step.body):
                body = ignored.fitted(step, did.before).body if did and did.before else step.body
                yield from ((need, f"{step.ref} needs it") for need in order.required_by_pods(step.target, body))
        for each in staying:
            used = set(order.dependencies(each.target, each.live, optional=True)) - {*order.containers(each.target)}
            yield from ((need, f"{each.ref} stays, and needs it") for need in used)

    def _why_a_password(self, member: DeleteTarget) -> str | None:
        links = (each for each in self._left_links if member.ref in each.secret_refs)
        return next(filter(None, (self._claims.why_holds_a_password(each, self._going) for each in links)), None)


def _why_an_only_copy(member: DeleteTarget) -> str | None:
    keys = keys_of_others(member.live)
    return f"it may hold the only copy of {abridged(keys, 3)}, which kapplyx did not write" if keys else None
