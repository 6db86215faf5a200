AddOpTestCase(scale "ascend910B1" "-DFACTOR=3")
