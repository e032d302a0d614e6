import platform

from experiments.runner.machine import processor


def test_generations_that_share_a_name_are_told_apart():
    info = "processor\t: 0\ncpu family\t: 25\nmodel\t\t: {}\nmodel name\t: AMD EPYC\npower management:\n\n"
    assert processor(info.format(1) * 2) == "AMD EPYC, family 25 model 1"
    assert processor(info.format(17) * 2) == "AMD EPYC, family 25 model 17"


def test_a_processor_that_gives_no_name_is_named_by_the_platform():
    arm = "processor\t: 0\nBogoMIPS\t: 50.00\nCPU part\t: 0xd0c\n"
    assert processor(arm) == processor("") == (platform.processor() or platform.machine())
