"""Validation of the arguments that `Stimuli` and the circuits share."""

from ..errors import InputError, make_unknown_name_error
from ..protocol.protocol import Protocol
from ..protocol.schedule import Schedule
from ..protocol.subjects import SubjectLabel, get_subject_index


def get_group_index(protocol: Protocol, group: str | None) -> int:
    """`group` may be None if the protocol has one group."""
    groups = list(protocol.groups)
    if group is None and len(groups) > 1:
        raise InputError(f"Name the group: one of {', '.join(groups)}.")
    if group is not None and group not in groups:
        raise make_unknown_name_error("group", group, groups)
    return groups.index(group or groups[0])


def locate_subject(
    schedule: Schedule, group: str | None, subject: SubjectLabel | None
) -> tuple[int, int]:
    """Return the indices of a group and a subject, by default the group's first.

    `group` may be None if the protocol has one, or if only one has a subject with that label.
    """
    if not (labels := schedule.subject_labels):
        if (subject or 0) not in range(schedule.subjects):
            raise InputError(
                f"subject must be from 0 to {schedule.subjects - 1}, but got {subject!r}."
            )
        return get_group_index(schedule.protocol, group), int(subject or 0)
    exists = schedule.subject_trial_counts > 0
    if subject is None:
        group_index = get_group_index(schedule.protocol, group)
        return group_index, int(exists[group_index].argmax())
    index = get_subject_index(subject, labels)
    if group is None and exists[:, index].sum() == 1:
        return int(exists[:, index].argmax()), index
    if not exists[group_index := get_group_index(schedule.protocol, group), index]:
        raise InputError(f"Group {group!r} has no subject {subject!r}.")
    return group_index, index
