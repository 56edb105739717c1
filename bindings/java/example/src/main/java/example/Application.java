package example;

import io.weirgate.Decision;
import io.weirgate.spring.RateLimit;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** Every route is under the policy in weirgate.yaml, and the search has a limit of its own too. */
@SpringBootApplication
@RestController
public class Application {
    public static void main(String[] arguments) {
        SpringApplication.run(Application.class, arguments);
    }

    @GetMapping("/")
    String home() {
        return "Hello\n";
    }

    @GetMapping("/search")
    @RateLimit("3/hour")
    String search(Decision decision) {
        return decision.remaining().orElseThrow() + " left\n";
    }
}
