"""Command-line settings that rules can read."""

FlagInfo = provider("A setting's value.", fields = ["value"])

def _flag(ctx):
    return [FlagInfo(value = ctx.build_setting_value)]

string_flag = rule(_flag, build_setting = config.string(flag = True))
repeatable_flag = rule(_flag, build_setting = config.string_list(flag = True, repeatable = True))
