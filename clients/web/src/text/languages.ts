// The grammars that the bundle carries.

export { default as bash } from "highlight.js/lib/languages/bash";
export { default as c } from "highlight.js/lib/languages/c";
export { default as cpp } from "highlight.js/lib/languages/cpp";
export { default as csharp } from "highlight.js/lib/languages/csharp";
export { default as css } from "highlight.js/lib/languages/css";
export { default as diff } from "highlight.js/lib/languages/diff";
export { default as dockerfile } from "highlight.js/lib/languages/dockerfile";
export { default as go } from "highlight.js/lib/languages/go";
export { default as ini } from "highlight.js/lib/languages/ini";
export { default as java } from "highlight.js/lib/languages/java";
export { default as javascript } from "highlight.js/lib/languages/javascript";
export { default as json } from "highlight.js/lib/languages/json";
export { default as kotlin } from "highlight.js/lib/languages/kotlin";
export { default as makefile } from "highlight.js/lib/languages/makefile";
export { default as php } from "highlight.js/lib/languages/php";
export { default as python } from "highlight.js/lib/languages/python";
export { default as ruby } from "highlight.js/lib/languages/ruby";
export { default as rust } from "highlight.js/lib/languages/rust";
export { default as sql } from "highlight.js/lib/languages/sql";
export { default as swift } from "highlight.js/lib/languages/swift";
export { default as typescript } from "highlight.js/lib/languages/typescript";
export { default as xml } from "highlight.js/lib/languages/xml";
export { default as yaml } from "highlight.js/lib/languages/yaml";
