// On random kernels: a renaming is always equivalent, and a changed operand, constant or operator never is.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <sstream>

#include "harness/syntax/normalise.h"

namespace kerf::harness {
namespace {

// A source as a row of words. Each has what could stand in its place and mean something else.
class RandomKernel {
 public:
  explicit RandomKernel(unsigned seed) : random_(seed) {
    fixed("typedef int");
    type_ = declared();
    fixed("; constexpr int");
    const std::string limit = declared();
    fixed("=");
    constant();
    fixed("; __device__ int");
    helper_ = declared();
    parameters();
    fixed(") { return");
    expression(2, false);
    fixed("; } __global__ void");
    declared();
    visible_.clear();
    parameters();
    fixed(", int *");
    out_ = declared();
    fixed(") { " + out_ + " [ " + limit + " ] = " + helper_ + " ( 1 , 2 ) ;");
    statements(2);
    fixed("}");
  }

  std::string text() const { return joined(words_); }

  // The names change places, or become others; and comments and line ends come between the words.
  std::string renamed() {
    std::vector<std::string> names;
    names.reserve(2 * static_cast<size_t>(names_));
    for (int at = 0; at < 2 * names_; ++at) names.push_back("v" + std::to_string(at));
    std::ranges::shuffle(names, random_);
    std::vector<Word> words = words_;
    for (Word& word : words) {
      if (word.text[0] == 'v' && word.text != "void") word.text = names[std::stoi(word.text.substr(1))];
      word.text += pick({"", "", "", "\n", " /* v0 + 1 */", " // v1\n"});
    }
    return joined(words);
  }

  std::vector<std::string> mutants() {
    std::vector<std::string> texts;
    for (size_t at = 0; at < words_.size(); ++at) {
      if (words_[at].others.empty()) continue;
      std::vector<Word> words = words_;
      words[at].text = pick(words[at].others);
      texts.push_back(joined(words));
    }
    return texts;
  }

 private:
  struct Word {
    std::string text;
    std::vector<std::string> others;
  };

  static std::string joined(const std::vector<Word>& words) {
    std::string text;
    for (const Word& word : words) text += word.text + " ";
    return text;
  }

  std::string pick(const std::vector<std::string>& choices) { return choices[random_() % choices.size()]; }

  void fixed(const std::string& text) {
    std::istringstream stream(text);
    for (std::string word; stream >> word;) words_.push_back({word});
  }

  void one_of(std::vector<std::string> choices) {
    const std::string chosen = pick(choices);
    std::erase(choices, chosen);
    words_.push_back({chosen, std::move(choices)});
  }

  std::string declared() { return words_.emplace_back(Word{"v" + std::to_string(names_++)}).text; }
  void constant() { one_of({"0", "1", "2", "10", "1u", "0x11", "1.5f", "1.5"}); }

  void parameters() {
    for (const char* before : {"(", ","}) {
      fixed(before + (" " + type_));
      visible_.push_back(declared());
    }
  }

  void expression(int depth, bool may_call = true) {
    switch (random_() % (depth == 0 ? 3 : may_call ? 8 : 7)) {
      case 0: return constant();
      case 1:
      case 2: return one_of(visible_);
      case 3: return one_of({"threadIdx.x", "threadIdx.y", "blockIdx.x", "blockDim.x"});
      case 4:
      case 5:
        expression(depth - 1, may_call);
        one_of({"+", "-", "*", "/", "&", "<", ">", "<<", ">>", "==", "&&"});
        return expression(depth - 1, may_call);
      case 6: one_of({"min", "max", "__mulhi"}); break;
      default: fixed(helper_);
    }
    for (const char* before : {"(", ","}) {
      fixed(before);
      expression(depth - 1, may_call);
    }
    fixed(")");
  }

  void statements(int depth) {
    const size_t outer = visible_.size();
    for (auto left = 1 + random_() % 4; left > 0; --left) statement(depth);
    visible_.resize(outer);
  }

  void statement(int depth) {
    const auto kind = random_() % (depth == 0 ? 3 : 5);
    if (kind == 0) {
      fixed(pick({type_, "float", "auto"}));
      const std::string name = declared();
      fixed("=");
      expression(2);
      visible_.push_back(name);
    } else if (kind <= 2) {
      if (kind == 1) fixed(out_ + " [");
      one_of(visible_);
      if (kind == 1) fixed("]");
      one_of({"=", "+=", "*="});
      expression(2);
    } else {
      return nested(kind == 3, depth);
    }
    fixed(";");
  }

  void nested(bool loops, int depth) {
    fixed(loops ? "for ( int" : "if (");
    if (loops) fixed("= 0 ; " + visible_.emplace_back(declared()) + " <");
    expression(2);
    if (loops) fixed("; ++ " + visible_.back());
    fixed(") {");
    statements(depth - 1);
    fixed("}");
    if (loops) visible_.pop_back();
  }

  std::mt19937 random_;
  std::vector<Word> words_;
  int names_ = 0;
  std::vector<std::string> visible_;
  std::string type_;
  std::string helper_;
  std::string out_;
};

std::string fingerprint(const std::string& source) { return normalise(source, Language::kCuda).at(0).fingerprint; }

TEST(NormaliseRandomKernels, ARenamingIsEquivalent) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    RandomKernel kernel(seed);
    const std::string renamed = kernel.renamed();
    ASSERT_EQ(fingerprint(kernel.text()), fingerprint(renamed)) << kernel.text() << "\n" << renamed;
  }
}

TEST(NormaliseRandomKernels, AnotherOperandConstantOrOperatorIsNot) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    RandomKernel kernel(seed);
    const std::string original = fingerprint(kernel.text());
    for (const std::string& mutant : kernel.mutants())
      ASSERT_NE(fingerprint(mutant), original) << kernel.text() << "\n" << mutant;
  }
}

}  // namespace
}  // namespace kerf::harness
