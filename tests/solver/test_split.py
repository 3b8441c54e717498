"""A fleet that no one image serves is split, however large it is."""

GPUS = ("P100", "A100", "H100", "B200")


def test_each_group_of_a_large_fleet_gets_what_it_would_get_alone(cli):
    pools = {f"p{n}": f'name = "p{n}"\ngpus = ["{GPUS[n % 4]}"]\ndriver = "575.{n + 1}"\n' for n in range(40)}
    cli.write("".join(f"[[pools]]\n{pool}" for pool in pools.values()))
    (fix,) = cli("solve", "--stack-only", "--json").json["conflict"]["fixes"]
    assert sorted(name for image in fix["images"] for name in image["gpus"]) == sorted(pools)
    assert "--json has the whole file" in cli("solve", "--stack-only").out

    for image in fix["images"]:
        cli.write("".join(f"[[pools]]\n{pools[name]}" for name in image["gpus"]))
        lock = cli("solve", "--stack-only", "--json").json["lock"]
        assert f"{lock['torch']}+{lock['suffix']}" == image["torch"]
