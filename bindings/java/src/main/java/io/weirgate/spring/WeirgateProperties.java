package io.weirgate.spring;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Pattern;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;

/**
 * The settings under {@code weirgate}. An unknown one stops start-up, since a misspelling would switch a limit off.
 *
 * @param enabled Whether to limit. If false, the settings are still checked.
 * @param policy Policy to apply to every request: the path of a file, or a classpath: location.
 * @param watch Whether to reload the policy file when it changes.
 * @param limit Rates to apply to every request in place of a policy, such as 100/minute.
 * @param key Whose counter 'weirgate.limit' uses. By default the signed-in user, else the address.
 * @param algorithm Algorithm of 'weirgate.limit'.
 * @param name Name by which the counts of 'weirgate.limit' are known. Applications that share it count together.
 * @param exempt Requests that neither 'weirgate.limit' nor an annotation limits: paths such as /static/**, addresses
 *     and ranges.
 * @param store Where counters live: memory, file:DIR or a Redis URL. By default, a file that this host's copies of the
 *     application share.
 * @param storePrefix What the keys in Redis start with.
 * @param storeTimeout Longest wait for Redis. By default 250ms.
 * @param sync How often to report to a Redis that is far away, deciding alone in between. By default off.
 * @param onStoreFailure What to do while the store cannot be reached.
 * @param maxMemory Cap on the size of a memory or file store. By default 256 MB.
 * @param namespace Keeps this application's counters apart from others in the same store.
 * @param trustedProxies Ranges of the proxies whose X-Forwarded-For is believed, or their number.
 * @param ipv6Prefix IPv6 clients count as one within this prefix. By default 56.
 * @param headers Forms of rate limit header that clients get.
 * @param docsUrl Page about the limits, named in each refusal.
 * @param cors Origins of the pages that may read a refusal of a request with cookies.
 * @param preflight Rate of CORS preflights from each address, or unlimited. By default 600/minute.
 * @param refusal Status, body and type to refuse with, in place of the defaults.
 * @param testing For an application's own tests: off switches limiting off, and memory gives it a memory store.
 * @param filterOrder Order of the filter. It must follow the filters that sign users in.
 * @param signInPaths Paths at which a filter of your own takes passwords. They are limited before it runs.
 */
@ConfigurationProperties(prefix = "weirgate", ignoreUnknownFields = false)
public record WeirgateProperties(
        @DefaultValue("true") boolean enabled,
        String policy,
        @DefaultValue("true") boolean watch,
        List<String> limit,
        List<String> key,
        String algorithm,
        String name,
        List<Exemption> exempt,
        String store,
        String storePrefix,
        String storeTimeout,
        String sync,
        String onStoreFailure,
        String maxMemory,
        String namespace,
        List<String> trustedProxies,
        Integer ipv6Prefix,
        List<String> headers,
        String docsUrl,
        List<String> cors,
        String preflight,
        Map<String, String> refusal,
        String testing,
        @DefaultValue("0") int filterOrder,
        @DefaultValue("/login") List<String> signInPaths) {

    /** Spring splits a list at every comma, that of 1,000/hour too. */
    private static final Pattern BETWEEN_RATES = Pattern.compile("(?<!\\d),|,(?!\\d{3})");

    /** Requests that are not limited. Each part that is given must fit, as in a policy's match. */
    public record Exemption(List<String> path, List<String> method, List<String> ip, Map<String, String> header) {
        /** Spring calls this for an entry that is only text: a path, or else an address or a range. */
        public static Exemption of(String text) {
            List<String> value = List.of(text.strip());
            boolean isPath = text.strip().startsWith("/");
            return new Exemption(isPath ? value : null, null, isPath ? null : value, null);
        }

        Map<String, Object> match() {
            Map<String, Object> match = new LinkedHashMap<>();
            match.put("path", path);
            match.put("method", method);
            match.put("ip", ip);
            match.values().removeIf(Objects::isNull);
            if (header != null) {
                header.forEach((name, value) -> match.put("header." + name, value));
            }
            return match;
        }
    }

    /** YAML reads a bare `off` as false. */
    private static String spellOff(String value) {
        return "false".equals(value) ? "off" : value;
    }

    /** The options of the filter. Annotations take from them all but the limits. */
    Map<String, Object> options() {
        Map<String, Object> options = new LinkedHashMap<>();
        options.put("enabled", enabled);
        options.put("testing", spellOff(testing));
        options.put("store", store);
        options.put("store-prefix", storePrefix);
        options.put("store-timeout", storeTimeout);
        options.put("sync", spellOff(sync));
        options.put("max-memory", maxMemory);
        options.put("namespace", namespace);
        options.put("trusted-proxies", trustedProxies == null ? null : String.join(",", trustedProxies));
        options.put("ipv6-prefix", ipv6Prefix);
        options.put("headers", headers);
        options.put("docs-url", docsUrl);
        options.put("cors", cors);
        options.put("preflight", preflight);
        options.put("refusal", refusal);
        options.put("on-store-failure", onStoreFailure);
        options.put("policy", policy);
        options.put("watch", watch);
        options.put("limit", limit == null ? null : BETWEEN_RATES.split(String.join(",", limit)));
        options.put("key", key);
        options.put("algorithm", algorithm);
        options.put("name", name);
        options.put("exempt", exempt == null ? null : exempt.stream().map(Exemption::match).toList());
        // A properties file keeps the spaces at the end of a line.
        options.replaceAll((option, value) -> value instanceof String text ? text.strip() : value);
        return options;
    }

    /** Whether any setting asks for a limit on every request. */
    boolean limitsEveryRequest() {
        return policy != null || limit != null || key != null || algorithm != null;
    }

    /** Leaves out the store, whose URL may hold a password. */
    @Override
    public String toString() {
        return "WeirgateProperties[policy=" + policy + ", limit=" + limit + "]";
    }
}
