// Colours for one line of CUDA, C++, PTX or a schedule.

/** @typedef {{ text: string, kind: string }} Word */

const WORD = /(\/\/.*|\/\*.*?\*\/)|("(?:\\.|[^"\\])*")|(\d[\w.]*)|([#%$.]?[A-Za-z_$][\w$]*|[%$]\d+)|\s+|./gsu;
const KEYWORD = new RegExp(
  "^(#\\w+|__(global|device|host|shared|constant|restrict|forceinline|launch_bounds|align)__|alignas|asm|break|case|" +
    "class|const|constexpr|continue|default|do|else|enum|extern|false|for|if|inline|namespace|nullptr|operator|" +
    "return|sizeof|static|\\w+_cast|struct|switch|template|true|typedef|typename|union|using|volatile|while)$",
);
const TYPE = /^(auto|bool|void|signed|unsigned|u?(char|short|int|long|float|double)\d?|\w+_t|(b?f|[iu])(8|16|32|64))$/;
const BUILT_IN = /^(__\w+|threadIdx|blockIdx|blockDim|gridDim|%n?(tid|ctaid))$/;

/** @param {string} word @param {string} before The line up to it. @param {string} next @param {string} language */
function kindOf(word, before, next, language) {
  if (BUILT_IN.test(word)) return "call";
  if (language === "PTX" || language === "Schedule") {
    if (/^\s*(@!?\S+\s+)?$/.test(before) && !/^[%$]/.test(word)) return "keyword";
    if (word.startsWith(".")) return "type";
  } else if (KEYWORD.test(word)) {
    return "keyword";
  }
  return TYPE.test(word) ? "type" : next === "(" ? "call" : "";
}

/** @param {string} line @param {string} language @returns {Word[]} */
export function wordsOf(line, language) {
  return Array.from(line.matchAll(WORD), ({ 0: text, 1: comment, 2: string, 3: number, 4: name, index }) => ({
    text,
    kind: comment
      ? "comment"
      : string || number
      ? "literal"
      : name
      ? kindOf(name, line.slice(0, index), line[index + text.length], language)
      : "",
  }));
}
