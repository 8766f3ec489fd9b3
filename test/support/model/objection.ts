/** Why the rules would not let `pods` evict this victim, if they would not. `after` is `before` less every victim. */
export function objection({ rule, members }, pods, before, after, now) {
  const [ours, theirs] = [before.path(pods[0].queue), before.path(members[0].queue)];
  const [preemptor, victim] = [pods[0], members[0]];
  if (!ours[0].preemption[rule] || !preemptor.preempts) return 'the rule is off';
  if (members.some(({ state, preemptible }) => state !== 'running' || !preemptible)) return 'it is not preemptible';
  const group = before.charged.filter((pod) => pod.group === victim.group && pod.state === 'running');
  const left = after.charged.filter((pod) => group.includes(pod)).length;
  if (left > 0 && left < victim.size) return 'it breaks a gang';
  const releasedAt = Math.max(...members.slice(0, victim.size).map(({ admittedAt }) => admittedAt));
  if (now - releasedAt < theirs[0].preemption.minRuntime) return 'minRuntime protects it';

  if (rule === 'lowerPriority') {
    const rank = victim.namespace === preemptor.namespace ? 'priority' : 'specPriority';
    return ours[0] === theirs[0] && victim[rank] < preemptor[rank] ? undefined : 'it does not rank lower';
  }
  if (ours[0] === theirs[0] || !before.takes(pods).some((slot) => before.borrows(theirs[0], slot) > 0))
    return 'it borrows nothing that is wanted';
  const sideOf = (path, other) => path.findLast((queue) => !other.includes(queue));
  const running = after.plus(pods);
  if (rule === 'reclaim') {
    const below = ours.slice(0, ours.indexOf(sideOf(ours, theirs)) + 1);
    const slots = after.takes(pods).filter((slot) => ours[0].slots.includes(slot));
    const isOwned = (slot) => below.some((queue) => running.beyond(queue, slot) === 0);
    return slots.every(isOwned) ? undefined : 'the preemptor would borrow';
  }
  if (rule === 'lowerPriorityBorrowers')
    return victim.specPriority < preemptor.specPriority ? undefined : 'it is no lower';
  if (theirs[0].preemption.lowerPriorityBorrowers && victim.specPriority > preemptor.specPriority)
    return 'it is higher';
  const isFairer = running.share(sideOf(ours, theirs)) < after.plus(members).share(sideOf(theirs, ours));
  return isFairer ? undefined : 'the preemptor would have the higher share';
}
