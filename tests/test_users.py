"""Roles and caps, with real service accounts."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.commands import CommandFailed
from support.manifests import ENDLESS, job, resource
from support.users import User
from support.waiting import until, until_equal

OWN_SHARE = "SELECT priority, parallelism FROM system.jobs WHERE is_self"
OTHERS = "SELECT id FROM system.jobs WHERE state = 'Running' AND kind IN ('Query', 'Job') AND NOT is_self"


def scheduled(name: str, **spec: object) -> dict:
    template = {"spec": {"sql": "SELECT 1", **spec}}
    return resource("ScheduledJob", name, schedule="@yearly", jobTemplate=template)


@pytest.fixture(scope="module")
def capped(shared_pool):
    """The intern has a cap of their own, the lead one above the group's, and the staff only the group's."""
    users = {name: User(shared_pool, name, "dorsal-edit") for name in ("intern", "lead", "staff")}
    shared_pool.kubectl(
        "create",
        "rolebinding",
        "view",
        "--clusterrole=dorsal-view",
        *(f"--user={user.name}" for user in users.values()),
    )
    shared_pool.edit_pool(
        users=[
            {"user": users["intern"].name, "maxPriority": 2, "maxParallelism": 1},
            {"user": users["lead"].name, "maxPriority": 8},
            {"group": "system:serviceaccounts", "maxPriority": 6, "maxParallelism": 4},
            {"group": f"system:serviceaccounts:{shared_pool.name}", "maxPriority": 5},
        ]
    )
    until("the policy to see the caps", lambda: refusal(users["intern"], job("probe", "SELECT 1")))
    yield users
    shared_pool.edit_pool(users=None)


def refusal(user: User, manifest: dict) -> str:
    try:
        user.create(manifest, "--dry-run=server")
    except CommandFailed as refused:
        return str(refused)
    return ""


@pytest.mark.parametrize(
    ("name", "usual", "cap"),
    [("intern", (2, 1), (2, 1)), ("lead", (4, 2), (8, 4)), ("staff", (4, 2), (5, 4))],
)
def test_one_cap_binds_queries_and_jobs(capped, name, usual, cap):
    user, most = capped[name], dict(zip(["priority", "parallelism"], cap, strict=True))
    assert user.dorsal.sql(OWN_SHARE) == [usual]
    flags = [f"--{field}={value}" for field, value in most.items()]
    assert user.dorsal.table("sql", OWN_SHARE, *flags).to_pylist() == [most]
    assert refusal(user, job("within", "SELECT 1", **most)) == ""
    for field, value in most.items():
        with pytest.raises(CommandFailed, match=f"caps {user.name} at {value}"):
            user.dorsal("sql", "SELECT 1", f"--{field}={value + 1}")
        above = job("above", "SELECT 1", **most | {field: value + 1})
        assert f"set spec.{field} to {value} or less" in refusal(user, above)


def test_a_cap_is_for_its_own_pool(capped):
    assert refusal(capped["intern"], job("elsewhere", "SELECT 1", pool="other", priority=9)) == ""


def test_a_later_edit_is_bound_too(shared_pool, capped):
    shared_pool.apply(job("edited", "SELECT 1", priority=9, after=["never"]))
    with pytest.raises(CommandFailed, match=r"set spec\.priority to 2 or less"):
        capped["intern"].patch("djob", "edited", priority=3)
    capped["intern"].patch("djob", "edited", cancel=True)
    assert shared_pool.until_ended("edited")["phase"] == "Cancelled"


def test_editing_a_stream_takes_what_creating_it_would(shared_pool, capped):
    stream = {"table": "absent", "into": "other", "sql": "SELECT * FROM absent"}
    shared_pool.apply(resource("Job", "followed", stream=stream, priority=4))
    steward = User(shared_pool, "steward", "dorsal-manager")
    for user, cause in [(steward, "right to create Jobs"), (capped["intern"], "caps")]:
        with pytest.raises(CommandFailed, match=cause):
            user.patch("djob", "followed", stream={"sql": "SELECT 1 FROM absent"})
    steward.patch("djob", "followed", suspend=True)
    shared_pool.kubectl("delete", "djob", "followed")


def test_scheduled_jobs_are_bound(shared_pool, capped):
    intern, staff = capped["intern"], capped["staff"]
    assert "the runs of a ScheduledJob have priority 4" in refusal(intern, scheduled("yearly", parallelism=1))
    assert "set spec.jobTemplate.spec.parallelism to 4" in refusal(staff, scheduled("yearly", parallelism=5))
    staff.create(scheduled("yearly"))
    with pytest.raises(CommandFailed, match="have priority 4"):
        intern.patch("sjob", "yearly", schedule="@daily")
    intern.patch("sjob", "yearly", suspend=True)
    shared_pool.kubectl("delete", "sjob", "yearly")


def test_only_a_manager_sees_and_cancels_the_queries_of_others(shared_pool):
    ann, bob = (User(shared_pool, name, "dorsal-writer") for name in ("ann", "bob"))
    manager = User(shared_pool, "manager", "dorsal-manager")
    for stopper in (ann, manager):
        with ThreadPoolExecutor() as background:
            query = background.submit(ann.dorsal.sql, ENDLESS)
            [(found,)] = until(
                "the query", lambda user=stopper: user.dorsal.sql(f"{OTHERS} AND kind = 'Query'")
            )
            try:
                assert (found,) not in bob.dorsal.sql(OTHERS)
                with pytest.raises(CommandFailed, match="needs the verb manage"):
                    bob.dorsal("cancel", found)
            finally:
                stopper.dorsal("cancel", found)
            assert "cancelled" in str(query.exception())


def test_jobs_follow_kubernetes_rights(shared_pool):
    rules = [
        {"apiGroups": ["dorsal.dev"], "resources": ["workerpools"], "verbs": ["read", "write", "manage"]}
    ]
    shared_pool.apply(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "Role",
            "metadata": {"name": "only-sql"},
            "rules": rules,
        }
    )
    blind = User(shared_pool, "blind", "only-sql", "role")
    writer, boss = User(shared_pool, "writer", "dorsal-writer"), User(shared_pool, "boss", "dorsal-manager")

    def seen_by(user):
        return user.dorsal.sql(
            "SELECT name FROM system.jobs WHERE state = 'Running' AND name LIKE 'guarded%'"
        )

    for name, stopper in [("guarded-1", boss), ("guarded-2", shared_pool)]:
        shared_pool.apply(job(name, ENDLESS, activeDeadlineSeconds=120))
        until_equal("the Job", lambda: seen_by(writer), [(name,)])
        assert seen_by(blind) == []
        with pytest.raises(CommandFailed, match="needs the verb get on jobs"):
            blind.dorsal.result(name)
        with pytest.raises(CommandFailed, match="needs the verb patch on jobs"):
            writer.dorsal("cancel", name)
        stopper.dorsal("cancel", name)
        assert shared_pool.until_ended(name)["phase"] == "Cancelled"
