import io.weirgate.Limiter;
import io.weirgate.spring.RateLimit;
import jakarta.servlet.http.HttpServletRequest;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** The application that the README here describes. */
@EnableAutoConfiguration
@RestController
public class OnSpring {
    private static final Map<String, String> ENV = System.getenv();
    private static final Limiter PLAIN = Limiter.of(limit(3, ""));

    public static void main(String[] arguments) throws IOException {
        if (ENV.containsKey("REQUESTS")) {
            Limiter limiter = Limiter.of(Map.of("policy", ENV.get("POLICY"), "store", ENV.get("POLICY_STORE")));
            Stream<String> tickets = ENV.get("REQUESTS").lines()
                    .map(line -> Stream.of(line.split(" ")).map(pair -> pair.split("=")))
                    .map(pairs -> limiter.check(pairs.collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]))))
                    .flatMap(decision -> decision.ticket().stream());
            Files.writeString(Path.of(ENV.get("TICKETS")), tickets.collect(Collectors.joining(" ")));
        }
        new SpringApplicationBuilder(OnSpring.class).properties(limit(9, "weirgate.")).run(arguments);
    }

    private static Map<String, Object> limit(int size, String prefix) {
        Map<String, Object> options = new HashMap<>(Map.of(prefix + "limit", size + "/3650d"));
        options.compute(prefix + "store", (name, absent) -> ENV.get("STORE"));
        options.compute(prefix + "name", (name, absent) -> ENV.get("NAME_" + size));
        return options;
    }

    @GetMapping("/")
    void home() {
    }

    @RestController
    @ConditionalOnProperty(name = "NAME_1", havingValue = "none", matchIfMissing = true)
    static class Unnamed {
        @GetMapping("/route")
        @RateLimit("1/3650d")
        void route() {
        }
    }

    @RestController
    @ConditionalOnProperty("NAME_1")
    static class Named {
        @GetMapping("/route")
        @RateLimit(value = "1/3650d", name = "${NAME_1}")
        void route() {
        }
    }

    @GetMapping("/plain")
    ResponseEntity<Void> plain(HttpServletRequest request) {
        return ResponseEntity.status(PLAIN.check(request.getRemoteAddr()).allowed() ? 200 : 429).build();
    }
}
