from tests.support import kubelet
from tests.support import objects as o
from tests.support.proxy import LOSE_REPLY


def job(image="A"):
    return o.generated(o.job(image=image))


def numbers(kube, like=None):
    found = [each["metadata"] for each in kube.list(like or o.job()) if "generateName" in each["metadata"]]
    return sorted(int(each["annotations"]["kapplyx/incarnation"]) for each in found)


def test_a_lost_reply_and_a_retry_leave_one_job(kube, proxy, kx):
    foretold = kx.diff(job()).result["name"]
    proxy.once(lambda each: each.method == "POST", LOSE_REPLY)
    results = [kx.apply(job()).result for _ in range(2)]
    assert [(each["action"], each["name"]) for each in results] == [("created", foretold), ("unchanged", foretold)]
    assert numbers(kube) == [1]


def test_four_racing_runs_leave_one_new_job(kube, kx):
    kx.apply(job("A"))
    runs = [each.finish() for each in [kx.start("apply", job("B"), "-o", "json") for _ in range(4)]]
    assert sorted(ran.result["action"] for ran in runs) == ["created", "unchanged", "unchanged", "unchanged"]
    assert numbers(kube) == [1, 2]


def test_content_a_b_a_makes_three_and_rerun_a_fourth(kube, kx):
    assert [kx.apply(job(image)).result["action"] for image in "ABA"] == ["created"] * 3
    assert numbers(kube) == [1, 2, 3]
    kx.apply(job(), "--rerun")
    assert numbers(kube) == [1, 2, 3, 4]
    assert [kx.delete(job()).json["summary"] for _ in range(2)] == [{"deleted": 4}, {"absent": 1}]


def test_a_long_prefix_makes_a_valid_job(kube, kx):
    assert len(kx.apply(o.edited(job(), {"metadata": {"generateName": "x" * 80}})).result["name"]) == 63


def test_old_incarnations_go_oldest_first_but_never_while_running(kube, kx):
    names = [kx.apply(job(image)).result["name"] for image in "ABCD"]
    for name in (names[0], names[2], names[3]):
        kubelet.finish(kube, o.job(name))
    ran = kx.apply(job("E"), "--keep-incarnations", "2")
    assert [(each["name"], each["action"]) for each in ran.results[1:]] == list(
        zip(names, ["pruned", "skipped", "pruned"], strict=False)
    )
    assert numbers(kube) == [2, 4, 5]


def test_prune_leaves_a_prefix_its_history_until_it_leaves_the_input(kube, kx):
    for image in "AB":
        assert kx.apply(job(image), "--set", "shop", "--prune").json["summary"] == {"created": 1}
    assert kx.apply(o.secret(), "--set", "shop", "--prune").json["summary"] == {"created": 1, "pruned": 2}


def test_an_adopted_incarnation_joins_the_end_of_the_sets_sequence(kube, kx):
    for image in "AB":
        kx.apply(job(image), "--set", "shop")
    uid = kx.apply(job("C"), "--set", "blog").result["uid"]
    assert "belongs to the set blog" in kx.apply(job("C"), "--set", "shop", code=3).result["error"]
    assert kx.apply(job("C"), "--set", "shop", "--adopt").result["uid"] == uid
    assert numbers(kube) == [1, 2, 3]
    assert kx.apply(job("C"), "--set", "shop").result["action"] == "unchanged"


def test_without_the_right_to_list_nothing_is_guessed(kube, kx):
    kube.grant("blind", ["get", "create"])
    assert "earlier incarnations" in kx.apply(job(), "--as", "blind", code=3).result["error"]
    assert numbers(kube) == []
