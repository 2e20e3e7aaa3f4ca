{% set jayway = uses.intersection(["at", "found", "json", "inJson", "parse", "configured"]) %}
package apifuzz.{{ flavor }};

import static java.nio.charset.StandardCharsets.*;
import static org.junit.jupiter.api.Assertions.*;

{% if jayway %}
import com.jayway.jsonpath.JsonPath;
{% endif %}
{% if "conforms" in uses %}
import com.networknt.schema.InputFormat;
import com.networknt.schema.SchemaRegistry;
import com.networknt.schema.SpecificationVersion;
{% endif %}
{% if flavor == "restassured" %}
import io.restassured.RestAssured;
import io.restassured.config.EncoderConfig;
import io.restassured.config.HttpClientConfig;
import io.restassured.config.RestAssuredConfig;
import io.restassured.http.ContentType;
import io.restassured.response.Response;
import io.restassured.specification.RequestSpecification;
{% endif %}
import java.util.*;
{% if flavor == "okhttp" %}
import okhttp3.OkHttpClient;
import okhttp3.Request;
import okhttp3.RequestBody;
import okhttp3.Response;
{% endif %}
import org.junit.jupiter.api.DisplayName;
import org.junit.jupiter.api.Test;

/**
 * Written by pytest-apifuzz. The environment gives the base URL in APIFUZZ_URL, and credentials as
 * "Name: value" lines in APIFUZZ_HEADER and, for a second user, APIFUZZ_OTHER_HEADER.
 */
class {{ name }} {
    @Test
    @DisplayName({{ title }})
    void scenario() throws Exception {
        {{ body|indent(8) }}
    }

    private static final class Answer {
        int status;
        String sent;
        String body;
        final Map<String, String> headers = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);

        String header(String name) {
            return headers.get(name);
        }

        @Override
        public String toString() {
            return "the answer was " + status + " " + body.substring(0, Math.min(body.length(), 500));
        }
    }

    /** The headers are names and values by turns. */
    private static Answer send(String identity, String method, String target, byte[] body, String... headers)
            throws Exception {
        Map<String, String> all = credentials(identity);
        for (int index = 0; index < headers.length; index += 2) {
            all.merge(headers[index], headers[index + 1], (first, second) -> first + "; " + second);
        }
        Answer answer = new Answer();
        answer.sent = body == null ? "" : new String(body, UTF_8);
{% if flavor == "restassured" %}
        // Left alone, REST Assured would encode the body and the URL a second time, and add a charset.
        String type = all.remove("Content-Type");
        EncoderConfig encoder = EncoderConfig.encoderConfig().appendDefaultContentCharsetToContentTypeIfUndefined(false);
        RestAssuredConfig config = RestAssuredConfig.config()
                .encoderConfig(type == null ? encoder : encoder.encodeContentTypeAs(type, ContentType.BINARY))
                .httpClient(HttpClientConfig.httpClientConfig().setParam("http.socket.timeout", 10_000));
        RequestSpecification request = RestAssured.given().config(config).urlEncodingEnabled(false)
                .redirects().follow(false).headers(all);
        request = type == null ? request.noContentType() : request.contentType(type);
        Response response = (body == null ? request : request.body(body)).request(method, base() + target);
        answer.status = response.statusCode();
        answer.body = new String(response.asByteArray(), UTF_8);
        response.headers().forEach(header -> answer.headers.putIfAbsent(header.getName(), header.getValue()));
{% else %}
        boolean needsBody = Set.of("POST", "PUT", "PATCH", "QUERY").contains(method);
        RequestBody content = body == null && !needsBody ? null : RequestBody.create(body == null ? new byte[0] : body);
        Request.Builder request = new Request.Builder().url(base() + target).method(method, content);
        all.forEach(request::header);
        OkHttpClient client = new OkHttpClient.Builder().followRedirects(false).build();
        try (Response response = client.newCall(request.build()).execute()) {
            answer.status = response.code();
            answer.body = new String(response.body().bytes(), UTF_8);
            response.headers().toMultimap().forEach((name, values) -> answer.headers.put(name, values.get(0)));
        } finally {
            client.connectionPool().evictAll();
        }
{% endif %}
        return answer;
    }

    private static String base() {
        return environment("APIFUZZ_URL").replaceAll("/+$", "");
    }

    private static Map<String, String> credentials(String identity) {
        String lines = identity.equals("anonymous") ? ""
                : identity.equals("throwaway") ? System.getenv().getOrDefault("APIFUZZ_THROWAWAY_HEADER", "")
                : identity.equals("other") ? environment("APIFUZZ_OTHER_HEADER")
                : System.getenv().getOrDefault("APIFUZZ_HEADER", "");
        Map<String, String> headers = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
        for (String line : lines.split("\\R")) {
            String[] parts = line.split(":", 2);
            if (parts.length == 2) {
                String value = parts[1].trim();
                String spoiled = value.replaceFirst("^([A-Za-z]+ |[^=]+=(?=[^=]))?.*", "$1YXBpZnV6ejp3cm9uZyEh");
                headers.put(parts[0].trim(), identity.equals("wrong") ? spoiled : value);
            }
        }
        return headers;
    }

    private static String environment(String name) {
        return Objects.requireNonNull(System.getenv(name), "set the environment variable " + name);
    }
{% if "prepared" in uses %}

    private static void prepared(Answer answer, int recorded) {
        assertEquals(recorded / 100, answer.status / 100, "inconclusive: a set-up step once gave " + recorded + ", but " + answer);
    }
{% endif %}
{% if "settled" in uses %}

    /** Waits until the resource that a 202 announced is there. */
    private static Answer settled(String identity, Answer accepted, long millis) throws Exception {
        if (accepted.header("Location") == null) {
            return accepted;
        }
        String url = java.net.URI.create(base() + "/").resolve(accepted.header("Location")).toString();
        long deadline = System.currentTimeMillis() + millis;
        while (url.startsWith(base() + "/") && System.currentTimeMillis() < deadline) {
            Answer polled = send(identity, "GET", url.substring(base().length()), null);
            if (polled.status == 200) {
                return polled;
            }
            Thread.sleep(200);
        }
        return accepted;
    }
{% endif %}
{% if "conforms" in uses %}

    private static void conforms(Answer answer, String schema) {
        SchemaRegistry registry = SchemaRegistry.withDefaultDialect(SpecificationVersion.DRAFT_2020_12);
        assertEquals(List.of(), registry.getSchema(schema, InputFormat.JSON).validate(answer.body, InputFormat.JSON));
    }
{% endif %}
{% if "at" in uses %}

    private static Object at(Answer answer, String path) {
        Object found = JsonPath.read(answer.body, path);
        return JsonPath.isPathDefinite(path) ? found : ((List<?>) found).get(0);
    }
{% endif %}
{% if "found" in uses %}

    /** The value at this path; the text itself if it is not JSON; null if there is none. */
    private static Object found(String text, String path) {
        try {
            return JsonPath.read(text, path);
        } catch (com.jayway.jsonpath.JsonPathException | IllegalArgumentException absent) {
            return path.equals("$") ? text : null;
        }
    }
{% endif %}
{% if "same" in uses %}

    private static boolean same(Object one, Object other) {
        if (one instanceof Number && other instanceof Number) {
            return new java.math.BigDecimal(one.toString()).compareTo(new java.math.BigDecimal(other.toString())) == 0;
        }
        return one != null && one.equals(other);
    }
{% endif %}
{% if "holds" in uses %}

    private static boolean holds(Object values, Object wanted) {
        return values instanceof List<?> all && all.contains(wanted);
    }
{% endif %}
{% if "group" in uses %}

    private static String group(String text, String regex) {
        java.util.regex.Matcher matcher = java.util.regex.Pattern.compile(regex).matcher(text == null ? "" : text);
        assertTrue(text != null && matcher.find(), "inconclusive: nothing matches " + regex + " in " + text);
        return matcher.group(Math.min(1, matcher.groupCount()));
    }
{% endif %}
{% if "unique" in uses %}

    /** The alphabet may have ranges, such as a-z. */
    private static String unique(String alphabet, int length) {
        List<Character> letters = new ArrayList<>();
        for (int at = 0; at < alphabet.length(); at++) {
            char first = alphabet.charAt(at);
            at += at + 2 < alphabet.length() && alphabet.charAt(at + 1) == '-' ? 2 : 0;
            for (char letter = first; letter <= alphabet.charAt(at); letter++) {
                letters.add(letter);
            }
        }
        StringBuilder drawn = new StringBuilder();
        new Random().ints(length, 0, letters.size()).forEach(index -> drawn.append(letters.get(index)));
        return drawn.toString();
    }
{% endif %}
{% if "configured" in uses %}

    /** Text, unless it reads as a number, a boolean or a quoted string. */
    private static Object configured(String variable) {
        String value = environment(variable);
        return value.matches("-?(0|[1-9]\\d*)(\\.\\d+)?|true|false|\".*\"") ? parse(value) : value;
    }
{% endif %}
{% if uses.intersection(["parse", "configured"]) %}

    private static Object parse(String json) {
        return JsonPath.read("[" + json + "]", "$[0]");
    }
{% endif %}
{% if uses.intersection(["json", "inJson"]) %}

    private static String json(Object value) {
        String list = JsonPath.parse(Collections.singletonList(value)).jsonString();
        return list.substring(1, list.length() - 1).replace("\\/", "/");
    }
{% endif %}
{% if "inJson" in uses %}

    private static String inJson(Object value) {
        String quoted = json(String.valueOf(value));
        return quoted.substring(1, quoted.length() - 1);
    }
{% endif %}
{% if "url" in uses %}

    private static String url(Object value) {
        String encoded = java.net.URLEncoder.encode(String.valueOf(value), UTF_8);
        return encoded.replace("+", "%20").replace("*", "%2A").replace("%7E", "~");
    }
{% endif %}
{% if "belowBase" in uses %}

    /** An address that the server gave stays on the target, whatever host it names. */
    private static String belowBase(Object address) {
        String prefix = java.net.URI.create(base()).getRawPath();
        String path = "/" + String.valueOf(address).replaceFirst("^(https?://[^/]*)?/?", "");
        return path.startsWith(prefix + "/") ? path.substring(prefix.length()) : path;
    }
{% endif %}
{% if "xml" in uses %}

    private static String xml(Object value) {
        return String.valueOf(value).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\"", "&quot;");
    }
{% endif %}
{% if "text" in uses %}

    private static String text(Object value) {
        return String.valueOf(value);
    }
{% endif %}
{% if "utf8" in uses %}

    private static byte[] utf8(String text) {
        return text.getBytes(UTF_8);
    }
{% endif %}
{% if "bytes" in uses %}

    /** Each character is one byte. */
    private static byte[] bytes(String characters) {
        return characters.getBytes(ISO_8859_1);
    }
{% endif %}
{% if "asBytes" in uses %}

    private static String asBytes(Object value) {
        return new String(String.valueOf(value).getBytes(UTF_8), ISO_8859_1);
    }
{% endif %}
}
