#include "cli/flags.hpp"

namespace lamina::cli {
namespace {

struct Rewording {
  std::string_view library;
  std::string_view program;
};

constexpr Rewording rewordings[] = {
    {"the override ", "--set "},
    {"(with overrides)", "(with --set)"},
    {"overrides: ", "--set: "},
    {"another output folder", "another folder for --out"},
    {"without resuming", "without --resume"},
    {"resume it to go on", "add --resume to go on"},
    {"as training.weights", "as --weights"},
    {"as its training.weights", "as its training.weights or as --weights"},
    {"give the input shape C,H,W", "give the input shape as --input C,H,W"},
    {"a weights-only import", "a weights-only import (--weights-only)"},
    {"the config would replace", "--out would replace"},
    {"choose another label", "choose another with --label"},
    {"a label and a task are", "--label and --task are"},
    {"another label or task can be chosen", "--label and --task choose otherwise"},
    {"the columns of text can be named", "--text chooses otherwise"},
    {"a split by group or time is", "--group and --time are"},
    {"name it as the split's group", "give it as --group"},
    {"use generate,", "use lamina generate,"},
    {"text, a sequence and a forecast are", "--text, --sequence and --forecast are"},
    {"far longer, set unfreeze", "far longer, add --unfreeze"},
    {"another budget, set minutes", "another budget, add --minutes"},
    {"a budget of minutes chooses", "--minutes chooses"},
    {"a pretrained model is for", "--pretrained is for"},
    {"list it in data.masks.unlabelled", "give it as --unlabelled, or in data.masks.unlabelled"},
    {"an unlabelled value is for masks; name their folder", "--unlabelled needs --masks"},
    {"tiles are for masks or targets; name their folder", "--tiles needs --masks or --targets"},
    {"give a folder of masks or of targets", "give --masks or --targets"},
    {"name the folder of the images", "name the folder of the images with --images"},
    {"unless their folder is named", "unless --images names another folder"},
    {"or write them to a folder", "or write them to a folder with --out FOLDER/"},
    {"name the task to take each cell as one class",
     "--task classification takes each cell as one class"},
    {"do without a pretrained model", "leave --pretrained out"},
    {"or keep no columns", "or leave --keep and --keep-all out"},
    {"name the columns to keep", "name the columns with --keep"},
    {"ask for no probabilities", "leave --probabilities out"},
    {"an export with preprocessing", "--with-preprocessing"},
    {"a prediction of the layer named input",
     "lamina predict MODEL ROWS.csv --layer input --out x.npy"},
};

}  // namespace

std::string with_flags(std::string_view message) {
  std::string text(message);
  for (const auto& [library, program] : rewordings) {
    if (const std::size_t start = text.find(library); start != std::string::npos) {
      text.replace(start, library.size(), program);
    }
  }
  return text;
}

}  // namespace lamina::cli
